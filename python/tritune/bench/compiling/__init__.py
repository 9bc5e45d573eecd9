"""The section that measures a step under torch.compile."""
