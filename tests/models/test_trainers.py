"""Handing outputs to the trainers of `transformers` and TRL."""

import copy
import json
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import torch
import transformers
import trl

import beam_tensor as bt
from beam_tensor.steps.batch import BatchStep
from beam_tensor.steps.pack.step import PackStep
from beam_tensor.steps.pad.step import PadStep
from tests.manual import blocks, follow
from tests.models import hub, tiny
from tests.storage.loader.made import write_steps
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:open_dataset. each sequence", "ignore:tokenizers 0", "ignore:.*pin_mem")

ROWS, BOTH = tiny.dialogues(54), ["input_ids", "labels"]
PACKED = [PackStep(BOTH, 24), BatchStep(2, remainder="pad")]
ON_CPU = {"bf16": False, "max_length": None}


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(hub.GPT2)


def opened(rows, steps, **arguments):
    return bt.open_dataset(write_steps(Path("out").absolute(), rows, *steps), style="transformers", **arguments)


def trainer_for(model, data, **arguments):
    arguments = transformers.TrainingArguments("checkpoints", save_strategy="no", **arguments)
    return transformers.Trainer(model, arguments, data_collator=data.collate, train_dataset=data)


def small_t5(vocab_size):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
    config = transformers.T5Config(vocab_size=vocab_size, decoder_start_token_id=0, **sizes)
    return transformers.T5ForConditionalGeneration(config)


def test_trainer_evaluates_every_batch_at_its_default_batch_size():
    model, seen = tiny.causal("llama"), []
    data = opened(ROWS, [BatchStep(2)], tensors="torch", model=model)
    model.register_forward_pre_hook(lambda _, __, given: seen.extend(given["input_ids"].tolist()), with_kwargs=True)
    trainer_for(model, data).evaluate(data)
    assert len(data) == 27
    assert [[token for token in row if token] for row in seen] == ROWS["input_ids"].to_pylist()


@pytest.mark.parametrize("kind", ["llama", "mamba"])
def test_trainer_has_the_loss_of_the_sequences_one_by_one(kind):
    model = tiny.causal(kind)
    expected = pytest.approx(tiny.loss_one_by_one(model, ROWS), rel=1e-5)
    data = opened(ROWS, PACKED, tensors="torch", model=model)
    trainer = trainer_for(model, data, per_device_train_batch_size=64, per_device_eval_batch_size=64, max_steps=1)
    assert len(data) > 1
    assert trainer.evaluate(data)["eval_loss"] == expected
    assert trainer.evaluate(data.to_huggingface())["eval_loss"] == expected
    assert trainer.train().training_loss == expected


def test_trainer_predicts_every_row():
    data = opened(ROWS, [PadStep(BOTH, 12), BatchStep(5, remainder="pad")], tensors="torch")
    predicted = trainer_for(tiny.causal("llama"), data).predict(data.to_huggingface())
    trained = [[label for label in row[1:] if label != -100] for row in ROWS["labels"].to_pylist()]
    assert [row[row != -100].tolist() for row in predicted.label_ids] == trained


def test_the_copy_of_a_replaced_output_is_made_again():
    assert [len(opened(ROWS[:count], [BatchStep(2)]).to_huggingface()) for count in (3, 5)] == [3, 5]


@pytest.mark.parametrize("kind", ["llama", "qwen3_5_text"])
def test_sft_trainer_has_the_loss_of_the_sequences_one_by_one(kind, tokenizer):
    model = tiny.causal(kind)
    expected = pytest.approx(tiny.loss_one_by_one(model, ROWS), rel=1e-5)
    rows = opened(ROWS, PACKED, model=model).to_huggingface()
    assert ("seq_lengths" in rows.column_names) == (kind == "llama")
    config = trl.SFTConfig("checkpoints", per_device_train_batch_size=64, max_steps=1, pad_token="!", **ON_CPU)
    assert (
        trl.SFTTrainer(model, config, train_dataset=rows, processing_class=tokenizer).train().training_loss == expected
    )


def test_reward_trainer_scores_each_whole_text(tokenizer):
    ids = ROWS["input_ids"].to_pylist()
    steps = [PadStep("chosen", 12), PadStep("rejected", 12), BatchStep(4, remainder="pad")]
    out = write_steps(Path("out").absolute(), {"chosen": ids[:5], "rejected": ids[5:10]}, *steps)
    config = tiny.causal("llama").config
    config.num_labels = 1
    model = transformers.LlamaForSequenceClassification(config)
    chosen, rejected = torch.cat([model(torch.tensor([row])).logits[0] for row in ids[:10]]).chunk(2)
    expected = -torch.nn.functional.logsigmoid(chosen - rejected).mean().item()

    pairs = bt.open_dataset(out, style="reward").to_huggingface()
    arguments = trl.RewardConfig("checkpoints", max_steps=1, pad_token="!", **ON_CPU)
    trainer = trl.RewardTrainer(model, arguments, train_dataset=pairs, processing_class=tokenizer)
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("steps", [[], [PadStep("input_ids", 12), PadStep("labels", 12, value=0)]])
def test_an_encoder_decoder_has_the_loss_of_the_pairs_one_by_one(steps):
    model, rows = small_t5(100), pa.table({"input_ids": ROWS["input_ids"][:6], "labels": ROWS["input_ids"][6:12]})
    alone = [{name: torch.tensor([ids]) for name, ids in row.items()} for row in rows.to_pylist()]
    total = sum(model(**row).loss.item() * row["labels"].numel() for row in alone)
    expected = pytest.approx(total / sum(row["labels"].numel() for row in alone), rel=1e-5)
    data = opened(rows, [*steps, BatchStep(4, remainder="pad")], tensors="torch", model=model)
    assert trainer_for(model, data, max_steps=1).train().training_loss == expected


def test_a_classifier_has_the_loss_of_the_pairs_one_by_one():
    ids = ROWS["input_ids"].to_pylist()[:6]
    rows = {
        "input_ids": ids,
        "token_type_ids": [[int(at > 1) for at in range(len(x))] for x in ids],
        "labels": [0, 1] * 3,
    }
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=100, initializer_range=0.3, **sizes)
    model = transformers.BertForSequenceClassification(config).eval()
    alone = [model(**{name: torch.tensor([x]) for name, x in row.items()}).loss for row in pa.table(rows).to_pylist()]
    data = opened(rows, [BatchStep(4, remainder="pad")], tensors="torch", model=model)
    for items in (data, data.to_huggingface()):
        loss = trainer_for(model, data).evaluate(items)["eval_loss"]
        assert loss == pytest.approx(torch.stack(alone).mean().item(), rel=1e-5)


def preference(model, row):
    """Return the log of how much likelier a model finds the chosen answer than the rejected one."""

    def loss_of(answer, prompt=row["prompt_ids"]):
        rows = pa.table({"input_ids": [prompt + answer], "labels": [[-100] * len(prompt) + answer]})
        return tiny.loss_one_by_one(model, rows) * len(answer)

    return loss_of(row["rejected_ids"]) - loss_of(row["chosen_ids"])


@pytest.mark.parametrize("chat_tokenizer", [hub.GPT2], indirect=True)
def test_the_guide_to_training(chat_tokenizer, monkeypatch):
    hub.require("google-t5/t5-small")
    words = len(transformers.AutoTokenizer.from_pretrained(chat_tokenizer))
    model, t5 = tiny.causal("llama", words), small_t5(32128)
    monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", lambda name, dtype: copy.deepcopy(model))
    monkeypatch.setattr("transformers.AutoModelForSeq2SeqLM.from_pretrained", lambda name, dtype: copy.deepcopy(t5))
    for name in ("out-chats", "out-valid"):
        write_steps(Path(name).absolute(), ROWS[:7], *PACKED)
    pair = {"prompt": "Name a colour.", "chosen": "Blue.", "rejected": "I would rather not."}
    Path("sample/pairs").mkdir(parents=True)
    Path("sample/pairs/pairs.jsonl").write_text(json.dumps(pair))
    bt.run(ROOT / "configs" / "preferences.yaml")

    made = follow(blocks(ROOT / "docs" / "training.md"), having=["transformers"])

    assert made["loss"] < tiny.loss_one_by_one(model, ROWS[:7])
    assert made["sft"].state.global_step == made["dpo"].state.global_step == 3
    ((prompt, chosen, rejected),) = (map(made["tokenizer"].decode, row.values()) for row in made["pairs"])
    assert prompt.endswith("Name a colour.<|im_end|>\n<|im_start|>assistant\n")
    assert (chosen, rejected) == ("Blue.<|im_end|>", "I would rather not.<|im_end|>")
    (batch,) = made["translations"]
    assert made["t5"].eval()(**batch).loss < t5(**batch).loss

    (row,) = made["pairs"]
    gain = preference(made["policy"].eval(), row) - preference(model, row)
    expected = -torch.nn.functional.logsigmoid(torch.tensor(made["dpo"].beta * gain)).item()
    assert gain > 0
    assert made["dpo"].evaluate(made["pairs"])["eval_loss"] == pytest.approx(expected, rel=1e-4)
