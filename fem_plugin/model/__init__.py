"""What is to be solved, and its forces and stiffness on each rank."""
