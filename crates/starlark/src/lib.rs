//! ytt's Starlark dialect, with budgets.
