# A pretrained classifier of text or images, or a causal language model.
_target_: byzlab.models.pretrained.huggingface
name: ??? # on the Hugging Face hub, or a folder
pretrained: ${.name} # as a stored config keeps it
tune: lora # or features: a linear layer on what the frozen model computes once; or all
rank: null # of LoRA; null: 8
alpha: null # LoRA's product is scaled by alpha / rank; null: twice the rank
targets: null # the names of the layers that get LoRA; null: the usual ones
freeze_a: false # train only LoRA's B, on which the model's change is linear
image_size: null # the side that images are scaled to; null: the model's own
dropout: true # false: train without the model's own dropout, which is faster
