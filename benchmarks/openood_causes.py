"""For each scorer on which we and OpenOOD differ, a change to OpenOOD that removes the cause. Both should then agree.

Each function changes OpenOOD's postprocessor, or its module through `patch`, before it is fitted.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import torch
from scipy.spatial import distance

from osrcli.scorers.layers import CHECKED_EVERY


def converging_temperature(postprocessor, module, patch):
    def with_line_search(parameters, **_):
        return torch.optim.LBFGS(parameters, lr=0.1, max_iter=200, line_search_fn="strong_wolfe")

    patch(module, "optim", SimpleNamespace(LBFGS=with_line_search))


def whole_bank(postprocessor, module, patch):
    postprocessor.alpha = 1.0


def last_block_only(postprocessor, module, patch):
    @torch.no_grad()
    def postprocess(network, images):
        maps = network.intermediate_forward(images, 4).flatten(2)
        left, values, right = torch.linalg.svd(maps, full_matrices=False)
        logits = network.fc((maps - values[:, :1, None] * left[:, :, :1] @ right[:, :1]).mean(2))
        return logits.argmax(1), logits.logsumexp(1)

    postprocessor.postprocess = postprocess


def our_stages_and_tenth(postprocessor, module, patch):
    class Stages(module.FeatureExtractor):
        def __init__(self, network):
            torch.nn.Module.__init__(self)
            self.torch_model, self.feat_list = network, []
            stages = (network.layer1, network.layer2, network.layer3, network.layer4)
            self.rgl = [stage.register_forward_hook(lambda *call: self.feat_list.append(call[2])) for stage in stages]

    patch(module, "FeatureExtractor", Stages)
    patch(module, "random", SimpleNamespace(sample=lambda rows, _: list(rows[CHECKED_EVERY - 1 :: CHECKED_EVERY])))


def all_stages_unperturbed(postprocessor, module, patch):
    postprocessor.magnitude, postprocessor.num_layer = 0, 5
    postprocessor.feature_type_list, postprocessor.reduce_dim_list = ["mean"] * 5, ["none"] * 5
    postprocessor.postprocessor_args.alpha_list = [0, 1, 1, 1, 1]  # its first layer is the stem


def papers_distance_and_ranks(postprocessor, module, patch):
    def both_distances(one, other):
        return distance.euclidean(one, other) / 200 + distance.cosine(one, other)

    patch(module, "spd", SimpleNamespace(euclidean=both_distances, cosine=distance.cosine))
    postprocessor.weibull_alpha = 10


class Case(NamedTuple):
    what: str
    change: Callable | None = None
    fitted_on: str = "val"  # the list that OpenOOD is given as its validation images
    our_scorer: str = ""  # what it is then compared with, if not our scorer of that name
    our_setting: str = ""


ON_TRAINING_IMAGES = Case("fitted on the training images", fitted_on="train")
CAUSES = {
    "kl-matching": ON_TRAINING_IMAGES,
    "temperature-scaling": Case("its optimiser run to the end", converging_temperature),
    "nnguide": Case("all training images in both banks", whole_bank, our_setting="share=1"),
    "rankfeat": Case("the last block alone", last_block_only),
    "gram": Case("our layers and our checked tenth", our_stages_and_tenth),
    "multi-mahalanobis": Case("all stages, unperturbed", all_stages_unperturbed),
    "openmax": Case("the paper's distance and ranks", papers_distance_and_ranks, our_setting="translation=1"),
    "mc-dropout": Case("against our msp", our_scorer="msp"),
    "adascale": ON_TRAINING_IMAGES,
    "react": ON_TRAINING_IMAGES,
    "vra": ON_TRAINING_IMAGES,
}
