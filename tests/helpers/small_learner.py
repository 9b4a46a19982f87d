"""A small learner with one option, in a module that a run can store and load again."""

import hpca_mode


class SmallLearner(hpca_mode.Learner):
    width: int = 4

    def build(self, shape, classes):
        self.layer = hpca_mode.HebbianConv2d(shape[0], self.width, 3, stride=2)

    def features(self, images):
        return [self.layer(images).relu()]

    def learn(self, views, labels):
        self.layer(views[0])
