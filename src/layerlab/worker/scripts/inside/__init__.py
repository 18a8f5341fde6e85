"""What runs in each process of a program, under any observer. It imports torch only after the program has."""
