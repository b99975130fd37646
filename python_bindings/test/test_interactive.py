"""What someone at a prompt or in a notebook meets: messages, Ctrl-C and reports."""

import signal

import pytest

import sylvite as sv

x, xi = sv.vars("x xi")


def test_messages_suggest_python():
    a, f = sv.ImageParam(sv.Float(32), 1, "a"), sv.lambda_func(x, x)
    for call, advice in [
        (lambda: a[a[x]], "Convert it with i32()"),
        (lambda: sv.Pipeline([f, f]), "list its in_()"),
        (lambda: sv.lambda_func(sv.Var.outermost(), 0), "Var.outermost()"),
        (lambda: sv.Func("f").output_buffer(), "Func(type, dimensions, name)"),
    ]:
        with pytest.raises(sv.CompileError) as error:
            call()
        assert advice in str(error.value)


def test_a_signal_ends_a_compile_and_leaves_the_pipeline_usable():
    a, f, r = sv.ImageParam(sv.Float(32), 1, "a"), sv.Func("f"), sv.RDom([(0, 100_000)])
    f[x] += sv.sin(a[x + r])
    f.update().unroll(r)
    compiled = []
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            compiled.extend(map(f.compile_to_callable, [[a]]))
    finally:
        signal.signal(signal.SIGALRM, handler)
    # Python runs no handler between a compile's end and that of `extend`, so only the compile can have raised.
    assert not compiled
    f.update().serial(r)
    a.set(sv.Buffer(sv.Float(32), [100_000]).fill(0))
    assert f.realize([1], "host")[0] == 0


def test_a_report_shows_as_a_table_with_names_as_text():
    f = sv.Func("<b>")
    f[x] = x
    html = f.gpu_tile(x, xi, 32).compiled_module("host-cuda").report()._repr_html_()
    assert "<th>Registers</th>" in html
    assert "<td>&lt;b&gt;</td>" in html
