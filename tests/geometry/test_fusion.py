import jax.numpy as jnp
import numpy as np
from scipy.spatial.transform import Rotation

from jaxcorr.geometry import (
    Camera,
    compare_depths,
    depth_a_pixel_away,
    depth_consistency,
    motion_field,
    relative_pose,
    surface_normals,
)

LEFT = Camera.at_origin(jnp.array([[40.0, 0, 20], [0, 40, 6], [0, 0, 1]]))
RIGHT = LEFT._replace(translation=jnp.array([-0.4, 0, 0]))  # A wall at depth 4 shifts by 4 px, and one at 2 by 8.
WALL, KNOWN = jnp.full((12, 40), 4.0), jnp.ones((12, 40), bool)


def columns(mask):
    return np.flatnonzero(mask[6]).tolist()


def test_a_floating_point_is_seen_through_and_a_sunken_one_is_occluded():
    depth = WALL.at[:, 10].set(2).at[:, 20].set(8).at[:, 30].set(4.02)
    votes = compare_depths(depth, KNOWN.at[:, 35].set(False), LEFT, WALL, KNOWN, RIGHT)
    assert columns(~votes.agrees) == [0, 1, 2, 3, 10, 20, 35]
    assert (columns(votes.sees_through), columns(votes.occludes)) == ([10], [20])
    np.testing.assert_allclose(votes.depth, 4 * votes.agrees, rtol=1e-6)


def test_a_point_that_is_hidden_from_the_other_view_gets_no_vote():
    left, right = WALL.at[:, 20:28].set(2), WALL.at[:, 12:20].set(2)
    votes = compare_depths(left, KNOWN, LEFT, right, KNOWN, RIGHT)
    assert columns(~votes.agrees) == [0, 1, 2, 3, 16, 17, 18, 19]
    assert not (votes.sees_through | votes.occludes).any()


def test_normals_of_two_parallel_planes_face_the_camera_also_at_their_edge():
    normal, (y, x) = np.array([0.48, -0.6, -0.64]), np.indices((12, 40))
    depth = np.where(x < 20, -3, -6) / (np.dstack([(x - 20) / 40, (y - 6) / 40, np.ones((12, 40))]) @ normal)
    turn = Rotation.from_euler("xy", (0.4, 1.0))
    normals = surface_normals(jnp.asarray(depth), KNOWN, LEFT._replace(rotation=jnp.asarray(turn.as_matrix())))
    np.testing.assert_allclose(normals, np.broadcast_to(turn.inv().apply(normal), normals.shape), atol=1e-4)
    lone = surface_normals(WALL, (~KNOWN).at[6, 20].set(True), LEFT)
    np.testing.assert_allclose(lone[6, 20], (0, 0, -1), atol=1e-6)


def test_consistency_falls_with_the_miss_and_the_gap():
    found = depth_consistency(WALL.at[:, 20].set(4.02), KNOWN, LEFT, WALL, KNOWN, RIGHT)[6]
    np.testing.assert_allclose(
        found[np.array([0, 10, 20])], [0, 1, np.exp(-(4 - 16 / 4.02) - 200 * 0.02 / 4.02)], atol=1e-3
    )


def test_the_depth_a_pixel_away_moves_each_point_one_pixel_to_the_right():
    turn = jnp.asarray(Rotation.from_euler("xyz", (0.1, 0.2, 0.3)).as_matrix())
    other = Camera(LEFT.intrinsics, turn, jnp.array([-1.5, 0.4, 0.3]))
    step = motion_field(depth_a_pixel_away(WALL, LEFT, other), LEFT, other)[0] - motion_field(WALL, LEFT, other)[0]
    np.testing.assert_allclose(np.linalg.norm(step, axis=-1), 1, atol=1e-3)
    assert (step[..., 0] > 0).all()


def test_rounded_rotations_are_inverted_and_not_transposed():
    first, second = (Rotation.from_euler("xy", (angle, 1)).as_matrix().round(4) for angle in (0.4, 0.5))
    found = relative_pose(LEFT._replace(rotation=jnp.asarray(first)), LEFT._replace(rotation=jnp.asarray(second)))[0]
    np.testing.assert_allclose(found, second @ np.linalg.inv(first), atol=1e-6)
