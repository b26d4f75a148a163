"""The parts that methods are built from, such as LoRA factors, soft prompts and stored rows."""
