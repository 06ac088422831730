"""A small decoder with a value head, scripted so that decodelab can run it."""

import torch
from torch import Tensor, nn


class Decoder(nn.Module):
    def __init__(self, vocabulary: int = 50257, width: int = 16) -> None:
        super().__init__()
        self.context_length = 64
        self.embed = nn.Embedding(vocabulary, width)
        self.position = nn.Embedding(self.context_length, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.head = nn.Linear(width, vocabulary)
        self.value = nn.Linear(width, 1)

    def forward(
        self, input_ids: Tensor, past_key_values: list[tuple[Tensor, Tensor]] | None = None
    ) -> tuple[Tensor, list[tuple[Tensor, Tensor]], dict[str, Tensor]]:
        past = 0 if past_key_values is None else past_key_values[0][0].size(2)
        positions = torch.arange(past + input_ids.size(1), device=input_ids.device)
        x = self.embed(input_ids) + self.position(positions[past:])
        q, k, v = self.qkv(x).unsqueeze(1).chunk(3, -1)  # [batch, 1 head, length, width]
        if past_key_values is not None:
            k = torch.cat([past_key_values[0][0], k], 2)
            v = torch.cat([past_key_values[0][1], v], 2)
        visible = positions.unsqueeze(0) <= positions[past:].unsqueeze(1)
        x = x + nn.functional.scaled_dot_product_attention(q, k, v, visible).squeeze(1)
        return self.head(x), [(k, v)], {"value": self.value(x).squeeze(-1)}


if __name__ == "__main__":
    torch.jit.script(Decoder()).save("mine.pt")
