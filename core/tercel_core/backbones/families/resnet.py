"""ResNets and ResNeXts, which bear far higher rates than other pretrained networks do."""

from tercel_core.backbones.backbone import Backbone


class ResNet(Backbone):
    timm_modules = ("resnet", "resnetv2", "senet", "sknet", "tresnet")
    fine_tuning_rate = 1e-3
    share_of_head_rate = 0.1


FAMILY = ResNet
