"""The tasks that come with the package: O-LoRA's, SuperNI, MMLU, Alpaca and the demo's."""
