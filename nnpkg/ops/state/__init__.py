"""What a model keeps between nodes and runs: tables, variables, arrays and stacks."""
