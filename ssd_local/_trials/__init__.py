"""The choices that loading leaves open, settled by timing short replies."""
