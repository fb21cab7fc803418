"""Images: readers per layout, decoding, batching and augmentation."""
