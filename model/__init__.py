"""From text to scores: word ids, the network and its folded form, bundles, training and evaluation."""
