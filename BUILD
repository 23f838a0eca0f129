# These use the Python on the PATH, which must have the project's packages: see
# docs/development.md.

py_library(
    name = "fedimp_tff_lib",
    srcs = glob(["fedimp_tff/**/*.py"]),
    data = glob([
        "fedimp_tff/**/*.html",
        "fedimp_tff/**/*.yaml",
        "fedimp_tff/py.typed",
    ]),
    visibility = ["//visibility:public"],
)

py_binary(
    name = "fedimp",
    srcs = ["scripts/bazel_fedimp.py"],
    legacy_create_init = False,
    main = "scripts/bazel_fedimp.py",
    deps = [":fedimp_tff_lib"],
)

[
    py_test(
        name = part + "_test",
        size = "large",
        srcs = glob(["tests/**/*.py"]),
        args = ["tests/" + part],
        data = ["pyproject.toml"] + glob(["results/*.jsonl"]),
        legacy_create_init = False,
        main = "tests/bazel_main.py",
        deps = [":fedimp_tff_lib"],
    )
    for part in [
        "aggregators",
        "cli",
        "data",
        "experiments",
        "learning",
        "models",
        "reports",
        "runtime",
    ]
]
