import numpy as np
import tensorflow as tf

from fedimp_tff.data.pipelines import Preprocessing


def test_bytes_are_scaled_and_other_numbers_are_not():
    np.testing.assert_allclose(
        Preprocessing()(tf.constant([0, 255], tf.uint8)), [-1, 1]
    )
    np.testing.assert_array_equal(Preprocessing()(tf.constant([0.0, 255])), [0, 255])


def test_augmentation_draws_every_padded_crop_and_flip():
    image = np.random.default_rng(0).integers(1, 256, (7, 10, 2), np.uint8)
    padded = np.pad(image, [(4, 4), (4, 4), (0, 0)])
    crops = [padded[i : i + 7, j : j + 10] for i in range(9) for j in range(9)]
    expected = {view.tobytes() for crop in crops for view in (crop, crop[:, ::-1])}

    batch, augment = tf.constant(np.stack([image] * 3000)), Preprocessing(augment=True)
    drawn = np.round((augment(batch, tf.constant([1, 2])) + 1) * 127.5).astype(np.uint8)
    assert {view.tobytes() for view in drawn} == expected
    np.testing.assert_array_equal(augment(batch[:1]), Preprocessing()(batch[:1]))
