"""Write the files beside this one. Run it by hand, where TensorFlow is installed; the suite does not need that."""

from pathlib import Path

ROWS = [
    {"ids": [1, -1, 2**63 - 1, -(2**63), 300], "score": [0.5, -2.0], "words": ["é".encode(), b"", b"\xff" * 200]},
    {"ids": [], "score": [], "words": []},
    {},
    {"ids": [7], "score": [1.5], "words": [b"one"]},
]

if __name__ == "__main__":
    import tensorflow as tf

    kinds = {"ids": "int64_list", "score": "float_list", "words": "bytes_list"}
    for name, compression in {"plain.tfrecord": "", "gzip.tfrecord": "GZIP"}.items():
        with tf.io.TFRecordWriter(str(Path(__file__).with_name(name)), compression) as writer:
            for row in ROWS:
                features = {key: tf.train.Feature(**{kinds[key]: {"value": items}}) for key, items in row.items()}
                writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
