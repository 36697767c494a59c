import dataclasses

import numpy as np
import pytest

import ucbvi_jax as uj
from ucbvi_jax.envs import make_env, maze
from ucbvi_jax.studies.problems import Problem

ROWS = ["######", "#S..G#", "#.#.##", "#S####", "######"]
TEXT = "\n".join(ROWS)


def walk(rows, success):
    """P (S,A,S) and R (S,A), one cell at a time."""
    cells = [(r, c) for r, row in enumerate(rows) for c, letter in enumerate(row) if letter != "#"]
    P, R = np.zeros((len(cells), 4, len(cells))), np.zeros((len(cells), 4))
    for s, (r, c) in enumerate(cells):
        around = [(r, c - 1), (r, c + 1), (r + 1, c), (r - 1, c)]
        for a, aim in enumerate(around):
            others = [cells.index(cell) for cell in around if cell in cells and cell != aim]
            R[s, a] = rows[r][c] == "G"
            if R[s, a] or aim not in cells:
                P[s, a, s] = 1
            else:
                P[s, a, cells.index(aim)] = success if others else 1
                P[s, a, others] = (1 - success) / max(len(others), 1)
    return P, R


@pytest.mark.parametrize("rows", [ROWS, ["S#.", "##G"], ["G.S.G"], ["S..", "...", "..G"]])
def test_a_maze_is_the_walk_that_the_docs_describe(rows):
    for table, expected in zip(maze(rows, 3, 0.7).to_arrays(), walk(rows, 0.7), strict=True):
        np.testing.assert_allclose(table[0], expected, atol=1e-15)


def test_starts_goals_and_four_rooms():
    assert maze(ROWS).start.tolist() == [0.5, 0, 0, 0, 0, 0, 0.5]
    rooms = uj.envs.four_rooms(success=1)
    assert (rooms.states, uj.solve(rooms).value) == (104, 40 - 20)
    assert [uj.solve(uj.envs.four_rooms(h, 1, goal_ends=True)).value for h in (20, 21, 40)] == [0, 1, 1]


@pytest.mark.parametrize(
    "layout",
    [
        TEXT.lower(),
        TEXT.replace("#", "w").replace(".", " "),
        "\ufeff" + TEXT.replace("\n", " \r\n\r\n"),
        "\n\n" + "".join(f"    {row}\n" for row in ROWS) + "  ",
        "\n\t".join(ROWS),
        "\n".join(" ".join(row) for row in ROWS),
        "\n".join("\t".join(row) for row in ROWS),
        "\n".join(" ".join(row).replace(".", " ") for row in ROWS),
        "\n".join("  ".join(row) for row in ROWS),
        "\n".join("   ".join(row).replace(".", " ") for row in ROWS),
        ["######", "#S..G", "#.#.", "#S", "#"],
        [row + "\n" for row in ROWS],
        np.array([list(row) for row in ROWS]),
    ],
)
def test_layouts_as_people_type_them(layout):
    assert (maze(layout).fingerprint, maze(layout).map) == (maze(ROWS).fingerprint, maze(ROWS).map)


@pytest.mark.parametrize(
    ("layout", "rows"),
    [
        (["# # # #", "# S G #", "# # # #"], ["####", "#SG#", "####"]),
        (["#\t#\t#\t#", "#\tS\tG\t#", "#\t#\t#\t#"], ["####", "#SG#", "####"]),
        (["S G", "# #"], ["SG", "##"]),
        (["# # # # #", "# S # G #", "#       #", "# # # # #"], ["#####", "#S#G#", "#...#", "#####"]),
        (["#######", "# S G #", "#######"], ["#######", "#.S.G.#", "#######"]),
        (["# ###", "#S G#", "### #"], ["#.###", "#S.G#", "###.#"]),
    ],
)
def test_spaces_between_cells_are_not_floor(layout, rows):
    assert (maze(layout).fingerprint, maze(layout).map) == (maze(rows).fingerprint, maze(rows).map)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either a layout"),
        ({"layout": "SG", "file": "a.txt"}, "either a layout"),
        ({"file": "absent.txt"}, "no such file"),
        ({"layout": "rooms.txt"}, "file=NAME"),
        ({"layout": "S.\n.x"}, "row 2 .* 'x'"),
        ({"layout": " \n"}, "no start"),
        ({"layout": "S.."}, "no goal"),
        ({"layout": [[0, 1]]}, "must be text"),
        ({"layout": "\nS..\n ..G\n..."}, "indented differently, first at row 2"),
        ({"layout": "S  \n  G"}, "indented differently"),
        ({"layout": "S  G\n#"}, "a space is floor only"),
        ({"layout": "#S\tG#"}, "a tab"),
        ({"layout": "# # # # #\n#\tS\t\t\tG\t#\n# # # # #"}, "a tab"),
        ({"layout": ["#   # # #", "# S   G #", "# # # # #"]}, "could be floor, or could part its cells"),
        ({"layout": ["# # # #", "# S  G #", "# # # #"]}, "could be floor, or could part its cells"),
        ({"layout": ["#########", "# S . G #", "#########"]}, "could be floor, or could part its cells"),
        ({"layout": ["SG" + "." * 2000, *"." * 2000]}, "past the limit"),
    ],
)
def test_doubtful_layouts_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        maze(**options)


OPEN = ["S...", ".#..", "...G"]


@pytest.mark.parametrize(
    "cell", [[(2, 3)], (2, 3), {(2, 3)}, [[2, 3]], [(2, 3), (0, 3)], np.array([[2, 3]]), (np.array([2]), np.array([3]))]
)
def test_a_cell_is_not_taken_for_two_terminal_states(cell, tmp_path):
    maze(OPEN).to_file(tmp_path / "maze.npz")
    for spec in (f"maze:layout=[{','.join(OPEN)}]", "grid", "gym:FrozenLake-v1", str(tmp_path / "maze.npz")):
        with pytest.raises(ValueError, match=r"mdp\.map\.cells\[s\] is the cell of state s"):
            make_env(spec, terminal=cell)


@pytest.mark.parametrize("states", [[10], (9, 10), np.array([[9], [10]]), np.nonzero(np.arange(11) > 8)])
def test_terminal_states_of_a_map_go_by_number(states):
    mdp = maze(OPEN, 10, 1, terminal=states)
    assert (mdp.map.cells[10].tolist(), uj.solve(mdp).value) == ([2, 3], 1)


def test_coordinates_are_refused_without_a_map_too():
    for cell in ("[[2,3]]", "[(2,3)]", "[[1,2,3]]"):
        with pytest.raises(ValueError, match="takes no coordinates"):
            make_env(f"river_swim:terminal={cell}")


def test_mazes_by_name_and_in_a_study(tmp_path):
    (tmp_path / "rooms.txt").write_text(TEXT)
    expected = maze(ROWS).fingerprint
    assert make_env(f"maze:file={tmp_path / 'rooms.txt'}").fingerprint == expected
    assert make_env(f"maze:layout=[{','.join(ROWS)}]").fingerprint == expected
    envs = [{"name": "maze", "file": "rooms.txt"}, {"name": "maze", "layout": TEXT}]
    for entry in uj.studies.Study(envs, ["uniform"], 10, 1).entries("envs"):
        (mdp,) = Problem(entry, next(entry.points()), tmp_path, 1).first_build()
        assert mdp.fingerprint == expected


@pytest.mark.parametrize(
    "spec",
    [
        "grid:rows=3,columns=4,success=1",
        "four_rooms:success=1,goal_ends=true",
        'gym:FrozenLake-v1:is_slippery=false,desc=["SFH","FFG"]',
        "gym:CliffWalking-v1",
    ],
)
def test_a_map_agrees_with_the_moves_and_survives_export(spec, tmp_path):
    mdp = make_env(spec, horizon=5)
    cells, successor = mdp.map.cells.tolist(), mdp.to_arrays()[0][0].argmax(-1)
    floor = np.flatnonzero(mdp.map.states_marked("."))
    aims = [(s, a, (cells[s] + step).tolist()) for s in floor for a, step in enumerate(mdp.map.steps)]
    safe = [(s, a, cells.index(aim)) for s, a, aim in aims if aim in cells and mdp.map.letters[*aim] != "H"]
    assert safe and all(successor[s, a] == aim for s, a, aim in safe)
    mdp.to_file(tmp_path / "grid.npz")
    again = uj.MDP.from_file(tmp_path / "grid.npz")
    assert (again.map, again.fingerprint) == (mdp.map, dataclasses.replace(mdp, map=None).fingerprint)


def test_a_stored_map_that_does_not_fit_is_refused(tmp_path):
    dataclasses.replace(uj.envs.river_swim(), map=maze(ROWS).map).to_file(tmp_path / "river.npz")
    with pytest.raises(ValueError, match="map does not fit"):
        uj.MDP.from_file(tmp_path / "river.npz")
