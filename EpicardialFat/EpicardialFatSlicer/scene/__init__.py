"""The application logic, on MRML and VTK. It does not import Qt, and always receives the scene as an argument."""
