"""Every built-in setting, declared once, and the rules that values must follow."""
