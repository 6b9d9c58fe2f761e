"""Write the files that list the transforms for code that cannot import them. `make lists` runs this."""

from pathlib import Path

import beam_tensor
from beam_tensor.engine.transform import Dropping
from beam_tensor.transforms import TRANSFORMS, beam_yaml

PACKAGE = Path(beam_tensor.__file__).parent
# Beam YAML takes `Filter` and `Join` for its own transforms before it asks any provider.
YAML_NAMES = {"Filter": "FilterTables", "Join": "JoinTables"}


def type_stub() -> str:
    imports = [f"from beam_tensor import {name} as {name}" for name in ("ops", "streams")]
    modules = {**beam_tensor._MODULES, "__version__": "version"}
    imports += sorted(f"from beam_tensor.{module} import {name} as {name}" for name, module in modules.items())
    return "\n".join(["# Made by `make lists`.", *imports, "", "__all__: list[str]", ""])


def yaml_provider() -> str:
    lines = [
        "# The package's transforms for Beam YAML. Name this file in a pipeline with `providers: [{include: PATH}]`.",
        "# Made by `make lists`.",
        "- type: python",
        "  config: {}",
        "  transforms:",
    ]
    for module, name in TRANSFORMS.items():
        is_adapted = module in vars(beam_yaml) or issubclass(getattr(beam_tensor, name), Dropping)
        path = f"transforms.beam_yaml.{module}" if is_adapted else name
        lines.append(f"    {YAML_NAMES.get(name, name)}: beam_tensor.{path}")
    return "\n".join([*lines, ""])


def step_list() -> str:
    lines = ['"""The class of each step that a job file can name. Made by `make lists`."""', "", "STEPS = {"]
    for module, name in TRANSFORMS.items():
        transform = getattr(beam_tensor, name)
        if getattr(transform, "is_job_step", False):
            step = transform.__init__.step_class
            lines.append(f'    "{module}": "{step.__module__.removeprefix("beam_tensor.")}:{step.__name__}",')
    return "\n".join([*lines, "}", ""])


FILES = {
    PACKAGE / "job" / "step_list.py": step_list,
    PACKAGE / "__init__.pyi": type_stub,
    PACKAGE / "yaml_provider.yaml": yaml_provider,
}

if __name__ == "__main__":
    for path, make in FILES.items():
        path.write_text(make())
