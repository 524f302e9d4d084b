"""The checks. The registry names each one."""
