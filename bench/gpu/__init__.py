"""The GPU back end's figures: `counts` needs no GPU, and the package's own command needs one."""
