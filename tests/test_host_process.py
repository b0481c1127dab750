"""What holds for the kernel and the linear solvers alike in a host process."""

import pytest
from support import run_python


@pytest.mark.parametrize(
    "model", ["SVC(C=1e5)", "LinearSVC(loss='hinge', dual=True, max_iter=10**9, C=1e5)"]
)
def test_the_interpreter_exits_cleanly_while_a_daemon_thread_is_fitting(model):
    program = f"""
        import sys, threading, time, numpy as np
        from fastsvm import SVC, LinearSVC

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # The solver polls meanwhile.

        sys.modules["slow_exit"] = SlowExit()
        X, y = np.random.default_rng(0).normal(size=(30_000, 20)), np.arange(30_000) % 3
        fitting = threading.Thread(target={model}.fit, args=(X, y), daemon=True)
        fitting.start()
        time.sleep(0.3)
        print(fitting.is_alive())
    """
    assert run_python(program) == "True\n"
