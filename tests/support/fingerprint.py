"""What matters in a GGUF file, small enough to keep. As a script: `fingerprint.py FILE.gguf`."""

import hashlib
import json
import sys
from pathlib import Path

import gguf


def expected(name):
    return json.loads((Path(__file__).parent.parent / "data" / f"{name}.json").read_text())


def fingerprint(path):
    reader = gguf.GGUFReader(path)
    architecture = reader.fields["general.architecture"].contents()
    found = {}
    for key, field in reader.fields.items():
        if key.startswith((f"{architecture}.", "tokenizer.", "general.sampling.")):
            text = json.dumps(field.contents())
            found[key] = (
                field.contents() if len(text) < 40 else hashlib.sha256(text.encode()).hexdigest()
            )
    weights = hashlib.sha256()
    for tensor in sorted(reader.tensors, key=lambda tensor: tensor.name):
        if tensor.name == "rope_freqs.weight":  # computed, so its last bits may differ
            found[tensor.name] = [round(value, 4) for value in tensor.data.tolist()]
        else:
            weights.update(
                f"{tensor.name} {tensor.tensor_type.name} {tensor.shape.tolist()}".encode()
            )
            weights.update(tensor.data.tobytes())
    return {**found, "weights": weights.hexdigest()}


if __name__ == "__main__":
    print(json.dumps(fingerprint(sys.argv[1]), indent=1, sort_keys=True))
