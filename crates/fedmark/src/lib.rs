//! Values what sellers add to a model pipeline and pays them from a budget.
