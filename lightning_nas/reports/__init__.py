"""What people see: progress, TensorBoard, summaries, figures and statistics."""
