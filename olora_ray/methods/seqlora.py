"""SeqLoRA: one LoRA learns each task in turn."""

from olora_ray.methods.seqft import SeqFT


class SeqLoRA(SeqFT):
    """SeqFT without the setting `trainable`, which therefore stays at "lora"."""
