"""What is known of accelerators, engines and packages, as data that every job reads."""
