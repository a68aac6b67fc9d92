"""Shows that the manual's checks can fail: each case spoils a small manual that passes."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PAGE = """# A page

Call `ad_grad`, as [above](#a-page).

```c greet
static void greet(void)
{
    puts("hello");
}

greet();
```

```text
hello
```
"""
PRINTED = "@begin page-greet\n@call page-greet 6\nhello\n@end page-greet \n"


def run(page: str, script: str, *arguments: str) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as root:
        Path(root, "include").mkdir()
        Path(root, "include/a.h").write_text("int ad_grad(void); /* was ad_gradient */")
        Path(root, "page.md").write_text(page)
        command = [sys.executable, "-B", str(Path(__file__).resolve().with_name(script))]
        done = subprocess.run(
            [*command, *arguments], cwd=root, capture_output=True, text=True, check=False
        )
    return done.returncode, done.stderr


def checked(page: str) -> tuple[int, str]:
    return run(page, "check_pages.py", "page.c")


def ran(printed: str, page: str = PAGE, status: int = 0) -> tuple[int, str]:
    program = f'printf %s "$0"; exit {status}'
    return run(page, "run_snippets.py", "page.c", "sh", "-c", program, printed)


class Faults(unittest.TestCase):
    def fails(self, outcome: tuple[int, str], words: str) -> None:
        self.assertEqual(outcome[0], 1)
        self.assertIn(words, outcome[1])

    def test_a_sound_page_passes(self) -> None:
        self.assertEqual((checked(PAGE)[0], ran(PRINTED)[0]), (0, 0))

    def test_code_cannot_hide(self) -> None:
        for fence in ["```", "```C", "```h", "~~~"]:
            self.fails(checked(f"{PAGE}\n{fence}\nf();\n{fence[:3]}\n"), "a language")
        self.fails(checked(PAGE + "\n    ad_grad();\n"), "fenced block")

    def test_a_snippet_needs_a_name_of_its_own(self) -> None:
        self.fails(checked(PAGE + "```c\nf();\n```\n"), "name this snippet")
        self.fails(checked(PAGE + "```c greet\nf();\n```\n"), "another snippet")

    def test_every_snippet_must_run(self) -> None:
        self.fails(checked(PAGE + "```cpp more\nf();\n```\n"), "not run; add page.cpp")
        self.fails(checked(PAGE + "```c\nint main(void)\n```\n"), "not run; add page-main.c")
        self.fails(ran(PRINTED, PAGE + "```c more\nf();\n```\n"), "snippet was not run")
        self.fails(ran(PRINTED.replace("@call page-greet 6\n", "")), "function was not run")

    def test_a_snippet_must_work(self) -> None:
        self.fails(ran(PRINTED.replace("hello", "hullo")), "but it printed")
        self.fails(ran(PRINTED.replace("greet \n", "greet stale\n")), "a call failed: stale")
        self.fails(ran(PRINTED, status=3), "status 3")

    def test_a_skip_is_no_pass(self) -> None:
        self.assertEqual(ran("", status=77)[0], 77)
        self.assertEqual(run(PAGE, "run_snippets.py", "page.c")[0], 77)

    def test_links_and_names_must_exist(self) -> None:
        self.fails(checked(PAGE + "[a](other.md)"), "leads nowhere")
        self.fails(checked(PAGE + "[a](page.md#other)"), "leads nowhere")
        self.fails(checked(PAGE + "`ad_gradient`"), "no header has ad_gradient")


if __name__ == "__main__":
    unittest.main()
