"""Prints reference.json: sentences and their embeddings, from PyTorch. It needs torch and transformers."""

import json

import torch
import transformers

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The cat sleeps on the warm windowsill.",
    "A kitten is napping in the sun.",
    "Interest rates rose by a quarter of a point on Thursday, surprising most economists.",
    "Compute shaders aren't only for GPUs: naïve kernels run anywhere!",
]

inputs = transformers.AutoTokenizer.from_pretrained(MODEL)(SENTENCES, padding=True, return_tensors="pt")
with torch.no_grad():
    states = transformers.AutoModel.from_pretrained(MODEL).eval()(**inputs).last_hidden_state
mask = inputs["attention_mask"].unsqueeze(-1)
embeddings = torch.nn.functional.normalize((states * mask).sum(1) / mask.sum(1))

rows = [
    json.dumps({"sentence": sentence, "embedding": [round(x, 7) for x in row.tolist()]}, separators=(",", ":"))
    for sentence, row in zip(SENTENCES, embeddings)
]
print("[\n" + ",\n".join(rows) + "\n]")
