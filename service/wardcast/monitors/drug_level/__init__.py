"""Monitors that a model file declares: any drug whose level follows one or two compartments."""
