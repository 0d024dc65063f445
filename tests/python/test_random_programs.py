import pytest
import random_programs


@pytest.mark.parametrize("seed", range(12))
def test_a_program_gives_eagers_results(seed):
    failure = random_programs.failure_of(seed, longest=40)
    assert failure is None, failure


def test_a_failure_shrinks_to_the_statements_that_it_needs():
    program = random_programs.program_of(0)
    needed = [line for line in program if program.count(line) == 1][2:6:3]

    def checker(tried, _):
        return "wrong" if set(needed) <= set(tried) else None

    failure = random_programs.failure_of(0, checker=checker)
    assert [line for line in program if repr(line) in failure] == needed
    compile(failure, "failure", "exec")
