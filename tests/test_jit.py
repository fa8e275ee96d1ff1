import os
import subprocess
import sys


def test_a_cached_kernel_is_compiled_again_when_a_module_that_it_imports_changes(tmp_path):
    package = tmp_path / "product"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "user.py").write_text(
        "from anomaly.jit import kernel\nfrom product.constants import ANSWER\n"
        "@kernel\ndef answer():\n    return ANSWER\n"
    )
    script = "from product.user import answer; print(answer(), sum(answer.stats.cache_hits.values()))"

    def run(answer):
        (package / "constants.py").write_text(f"ANSWER = {answer}\n")
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
