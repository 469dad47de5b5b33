"""What differs between tasks: data, network, loss, metrics, answers and pictures."""
