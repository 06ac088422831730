"""The shipped question-answering tasks, and the script that makes the word problems."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, json_lines

TASKS = ROOT / "configs/tasks"
SCRIPT = TASKS / "make_arithmetic.py"
RELATIONS = ["capital", "element", "plural", "continent", "author", "language", "past", "currency"]


def read(path):
    return json_lines(Path(path).read_text(encoding="utf-8"))


def run_script(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)


def distinct(records, field):
    return len({record[field] for record in records})


@pytest.fixture(scope="module")
def facts():
    return read(TASKS / "facts.jsonl")


def test_the_facts_are_distinct_and_their_relations_take_turns(facts):
    assert [fact["relation"] for fact in facts] == RELATIONS * 32
    assert distinct(facts, "id") == distinct(facts, "question") == 256


def test_a_facts_answers_are_short_continuations_that_its_question_does_not_hold(facts):
    for fact in facts:
        assert isinstance(fact["reference"], list) and fact["reference"], fact["id"]
        for answer in fact["reference"]:
            assert re.fullmatch(r"( \w+){1,3}", answer), fact["id"]
            assert answer.lower() not in fact["question"].lower().replace('"', ""), fact["id"]


@pytest.mark.parametrize("relation", RELATIONS)
def test_a_prompt_is_three_fixed_examples_that_give_nothing_away_then_its_question(facts, relation):
    related = [fact for fact in facts if fact["relation"] == relation]
    examples = related[0]["prompt"].removesuffix(related[0]["question"])
    assert re.fullmatch(r"(.+\.\n){3}", examples)
    for fact in related:
        assert fact["prompt"] == examples + fact["question"]
        assert re.fullmatch(r"\S.*\S", fact["question"])
        assert fact["question"] not in examples
        if relation != "continent":  # There are too few continents to set three aside.
            assert not any(f"{answer}.\n" in examples for answer in fact["reference"]), fact["id"]


def test_each_functions_tests_pass_its_solution_and_fail_an_empty_one():
    def check(record, body):
        exec(f"{record['prompt']}{body}\n{record['test']}\ncheck({record['entry_point']})", {})

    records = read(TASKS / "functions.jsonl")
    assert distinct(records, "task_id") == len(records) == 24
    for record in records:
        check(record, record["canonical_solution"])
        with pytest.raises(AssertionError):
            check(record, "")


def test_the_script_reproduces_the_shipped_problems():
    assert run_script("out.jsonl").returncode == 0
    assert Path("out.jsonl").read_bytes() == (TASKS / "arithmetic.jsonl").read_bytes()


def test_another_seed_gives_other_problems():
    assert run_script("--seed", "1", "--count", "100", "out.jsonl").returncode == 0
    shipped = {problem["prompt"] for problem in read(TASKS / "arithmetic.jsonl")}
    others = {problem["prompt"] for problem in read("out.jsonl")}
    assert len(others) == 100
    assert len(others - shipped) > 75


def test_each_reference_is_the_value_of_an_expression_of_its_prompts_numbers():
    problems = read(TASKS / "arithmetic.jsonl")
    assert distinct(problems, "id") == distinct(problems, "prompt") == len(problems) == 200
    assert [problem["steps"] for problem in problems] == [1, 2] * 100
    for problem in problems:
        assert re.fullmatch(r"[-+*/() \d]+", problem["expression"])
        assert problem["reference"].isdigit()
        assert eval(problem["expression"]) == int(problem["reference"]), problem["id"]
        numbers = re.findall(r"\d+", problem["expression"])
        assert numbers == re.findall(r"\d+", problem["prompt"]), problem["id"]
        assert len(numbers) == problem["steps"] + 1
        assert problem["reference"] not in numbers


def test_each_solution_has_true_steps_that_lead_to_the_reference():
    for problem in read(TASKS / "arithmetic.jsonl"):
        *steps, announcement = problem["solution"].splitlines()
        assert len(steps) == problem["steps"]
        value = re.search(r"\d+", problem["prompt"])[0]
        for step in steps:
            assert step.startswith(f"{value} "), problem["id"]
            calculation, value = step.split(" = ")
            assert eval(calculation) == int(value), problem["id"]
        assert value == problem["reference"]
        assert announcement == f"The answer is {value}."


def test_no_problem_is_repeated_when_templates_run_out():
    problems = json_lines(runpy.run_path(SCRIPT)["make"](seed=0, count=2000))
    assert distinct(problems, "prompt") == 2000


@pytest.mark.parametrize("flag", ["--count=0", "--count=1000000", "--seed=-1"])
def test_a_count_or_seed_that_cannot_be_met_is_refused_and_nothing_is_written(flag):
    done = run_script(flag, "out.jsonl")
    assert done.returncode == 1
    assert done.stderr.startswith(f"{flag.split('=')[0]} must")
    assert not Path("out.jsonl").exists()
