"""A report as text, JUnit or HTML. Text from the image is escaped in each."""
