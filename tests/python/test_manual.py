"""The examples of docs/python.md, and the API that it describes."""

from pathlib import Path

import pytest

import manual
import public_api

ADDED = "assert torch.equal(out, x + y)"
CHECKS = {
    "tritune.autotune": f"{ADDED} and add.report.choice == checked.report.choice == 'tuned'",
    "Exporting": "assert tritune.Kernel.load('add.kernel').params[3][:2] == ('i32', 'n')",
    "Batches and ranks": """
assert [report.choice for report in reports] == ["tuned"] * 3 and len(add.cache) == 4
tritune.distributed.disconnect()
torch.distributed.destroy_process_group()
""",
    "Calls and kernels on any array": "assert (y == 2).all()",
}
ONE_RANK = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "RANK": "0", "WORLD_SIZE": "1"}
ONE_RANK |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


@pytest.mark.gpu
def test_every_example_runs(python):
    output = python(f"import manual; manual.run('python.md', {CHECKS!r})", env=ONE_RANK)
    assert all(f"ran {heading}\n" in output for heading in manual.sections("python.md"))


def test_the_examples_run_as_twins_on_the_cpu(python):
    script = f"""
        import manual, pytest, twins
        twins.Twins(pytest.MonkeyPatch())
        changes = [('"cuda"', '"cpu"'), ('"nccl"', '"gloo"')]
        manual.run("python.md", {CHECKS!r}, changes, only_checked=True)
    """
    output = python(script, env=ONE_RANK | {"CUDA_VISIBLE_DEVICES": ""})
    assert all(f"ran {heading}\n" in output for heading in CHECKS)


SERVED = {
    "Serving with changing shapes": f"""{ADDED}
assert [(row.sizes["n"], row.choice) for row in tritune.table(add).rows] == [
    ((1, 1), "tuned"), ((65, 128), "tuned"), ((4097, 8192), "tuned")]
"""
}


@pytest.mark.gpu
def test_the_example_of_serving_runs(python):
    assert "n=65..128" in python(f"import manual; manual.run('serving.md', {SERVED!r})")


def test_the_example_of_serving_runs_as_a_twin(twins, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    manual.run("serving.md", SERVED, [('"cuda"', '"cpu"')])
    assert "n=65..128" in capsys.readouterr().out


def test_the_examples_of_searching_run(python):
    script = """
        import manual, tritune
        scope = {"tritune": tritune}
        for code in manual.sections("search.md").values():
            exec(code, scope)
        print(scope["search"].ask(), scope["search"].compile_limit)
    """
    assert python(script).startswith("None 2.4")


def test_the_public_names_and_signatures_are_the_recorded_ones():
    returned = ["tritune._autotuner.Autotuner", "tritune._compiled.CompiledKernel"]
    recorded = Path(__file__).with_name("api.txt").read_text().splitlines()
    assert public_api.listing("tritune", *returned) == recorded
