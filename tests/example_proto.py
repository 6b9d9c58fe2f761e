"""`tf.train.Example` as protobuf itself builds it, without TensorFlow. A list of entries is how a map is encoded."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

PROTO = """
name: "example.proto" syntax: "proto2"
message_type {name: "B" field {name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES}}
message_type {name: "F" field {name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT options {packed: PACKED}}}
message_type {name: "I" field {name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 options {packed: PACKED}}}
message_type {name: "Feature" field {name: "bytes_list" number: 1 type_name: "B"}
  field {name: "float_list" number: 2 type_name: "F"} field {name: "int64_list" number: 3 type_name: "I"}}
message_type {name: "Entry" field {name: "key" number: 1 type: TYPE_STRING}
  field {name: "value" number: 2 type_name: "Feature"}}
message_type {name: "Features" field {name: "feature" number: 1 label: LABEL_REPEATED type_name: "Entry"}}
message_type {name: "Example" field {name: "features" number: 1 type_name: "Features"}}
"""


def example_class(packed):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(PROTO.replace("PACKED", str(packed)), descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
