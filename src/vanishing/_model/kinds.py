"""The kinds of fitted model. Each estimator holds one, and a model file stores it."""

from typing import TypeAlias

from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.laws import Laws
from vanishing._model.regressor import Regressor

Model: TypeAlias = Ideal | Laws | ClassIdeals | Classifier | Regressor | Detector
