"""Schema inference, and the encoding of columns as float32."""
