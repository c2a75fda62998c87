"""A model that scores classes."""

from torch import Tensor
from torch.nn import functional as F

from fieldzoo.runtime.sound.segments import FLAT_RANGE
from fieldzoo.zoo.model import ZooModel


def with_none(logits: Tensor) -> Tensor:
    """Append the logit of "none of the classes". Only differences between logits matter, so it can stay at zero."""
    return F.pad(logits, (0, 1))


def over_time(logits: Tensor) -> Tensor:
    """[batch, frames, classes] -> [batch, classes]: a window's odds are the sum of its frames' odds."""
    return logits.float().logsumexp(1)


class Classifier(ZooModel):
    def logits(self, outputs: Tensor) -> Tensor:
        return over_time(outputs) if self.info.scores_frames else outputs

    def scores(self, logits: Tensor) -> tuple[Tensor, ...]:
        if self.info.abstains:
            return (with_none(logits).softmax(1)[:, :-1],)
        return (logits.sigmoid() if self.info.multilabel else logits.softmax(1),)

    def audible(self, inputs: Tensor) -> Tensor | None:
        if not self.info.mutes_flat_input:
            return None
        return inputs.amax(1, keepdim=True) - inputs.amin(1, keepdim=True) >= FLAT_RANGE
