# The package's transforms for Beam YAML. Name this file in a pipeline with `providers: [{include: PATH}]`.
# Made by `make lists`.
- type: python
  config: {}
  transforms:
    Batch: beam_tensor.transforms.beam_yaml.batch
    Bucket: beam_tensor.transforms.beam_yaml.bucket
    Bucketize: beam_tensor.Bucketize
    Compute: beam_tensor.Compute
    Concat: beam_tensor.Concat
    Decontaminate: beam_tensor.transforms.beam_yaml.decontaminate
    Dedup: beam_tensor.transforms.beam_yaml.dedup
    Fill: beam_tensor.Fill
    FilterTables: beam_tensor.transforms.beam_yaml.filter
    FromRows: beam_tensor.FromRows
    Group: beam_tensor.transforms.beam_yaml.group
    Hash: beam_tensor.Hash
    JoinTables: beam_tensor.transforms.beam_yaml.join
    MapTables: beam_tensor.transforms.beam_yaml.map_tables
    Mix: beam_tensor.transforms.beam_yaml.mix
    NearDedup: beam_tensor.transforms.beam_yaml.near_dedup
    Negatives: beam_tensor.Negatives
    Normal: beam_tensor.Normal
    Normalize: beam_tensor.Normalize
    Number: beam_tensor.Number
    Pack: beam_tensor.transforms.beam_yaml.pack
    Pad: beam_tensor.transforms.beam_yaml.pad
    Permute: beam_tensor.Permute
    RandPerm: beam_tensor.RandPerm
    ReadSequences: beam_tensor.transforms.beam_yaml.read_sequences
    Report: beam_tensor.Report
    Rows: beam_tensor.Rows
    Select: beam_tensor.Select
    Shuffle: beam_tensor.Shuffle
    Slice: beam_tensor.Slice
    Slide: beam_tensor.Slide
    Split: beam_tensor.Split
    TextStats: beam_tensor.TextStats
    ToArrays: beam_tensor.ToArrays
    ToRows: beam_tensor.transforms.beam_yaml.to_rows
    ToTables: beam_tensor.ToTables
    Tokenize: beam_tensor.transforms.beam_yaml.tokenize
    TokenizeChat: beam_tensor.transforms.beam_yaml.tokenize_chat
    Uniform: beam_tensor.Uniform
    Unpad: beam_tensor.Unpad
    Vocabulary: beam_tensor.transforms.beam_yaml.vocabulary
    WriteTensors: beam_tensor.WriteTensors
