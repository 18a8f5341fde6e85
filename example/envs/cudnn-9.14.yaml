description: The same torch, on the system's cuDNN
python: python3
cudnn: /usr/lib/x86_64-linux-gnu
