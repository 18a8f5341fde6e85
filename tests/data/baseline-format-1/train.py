import torch
from gates import Gated

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Dropout(0.1), Gated(32), torch.nn.Linear(32, 4))
optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
data = torch.utils.data.TensorDataset(torch.rand(24, 16), torch.randint(4, (24,)))
for x, labels in torch.utils.data.DataLoader(data, 8, shuffle=True):
    loss = torch.nn.functional.cross_entropy(model(x), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.4f}")
