"""An animated SVG of an episode: the level as it began, the agent's route, and the fog that lifts as it looks."""

from html import escape

import gymnasium

SECONDS_A_STEP = 0.15
COLOURS = {"red": "#d33", "green": "#2a4", "blue": "#36d", "purple": "#93c", "yellow": "#db1", "grey": "#888"}
SHAPES = {
    "wall": '<rect x="-.5" y="-.5" width="1.02" height="1.02" fill="#4a4f57"/>',
    "door": '<rect x="-.42" y="-.42" width=".84" height=".84" fill="{0}" fill-opacity=".35" stroke="{0}"/>',
    "box": '<rect x="-.28" y="-.28" width=".56" height=".56" fill="none" stroke="{0}"/>',
    "ball": '<circle r=".3" fill="{0}"/>',
    "key": '<path d="M0-.05a.15.15 0 1 1 .01 0zv.42h.2m-.2-.18h.15" fill="none" stroke="{0}"/>',
}
LOCK = '<circle r=".11" fill="black"/>'


class Trail(gymnasium.Wrapper):
    """Notes where the agent was, and when it first saw each cell."""

    def reset(self, **options):
        first, level = super().reset(**options), self.unwrapped
        self.poses, self.seen = [], {}
        self.cells = [(x, y) for y in range(level.height) for x in range(level.width)]
        self.things = [_thing(cell, thing) for cell in self.cells if (thing := level.grid.get(*cell))]
        self._note()
        return first

    def step(self, action):
        outcome = super().step(action)
        self._note()
        return outcome

    def _note(self):
        level = self.unwrapped
        is_visible = level.gen_obs_grid()[1]
        for cell in self.cells:
            if (place := level.relative_coords(*cell)) and is_visible[place]:
                self.seen.setdefault(cell, len(self.poses))
        self.poses.append((*map(int, level.agent_pos), 90 * level.agent_dir))

    def picture(self):
        level, count = self.unwrapped, len(self.poses) + 15
        loop = f'dur="{count * SECONDS_A_STEP:.2f}s" calcMode="discrete" repeatCount="indefinite"'
        poses = self.poses + self.poses[-1:] * 15
        fog = {}
        for x, y in self.cells:
            fog.setdefault(self.seen.get((x, y)), []).append(f"M{x - 0.5} {y - 0.5}h1v1h-1z")
        route = " ".join(f"{x},{y}" for x, y, _ in self.poses)
        lines = [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-1 -2 {level.width + 1} {level.height + 2}" width="600" '
            'stroke-width=".1" font-family="sans-serif" role="img">',
            f"<title>{escape(level.mission)}</title>",
            '<rect x="-1" y="-2" width="100%" height="100%" fill="#f7f7f5"/>',
            f'<text transform="translate(-.5 -1) scale(.04)" font-size="14">{escape(level.mission)}</text>',
            *self.things,
            f'<polyline points="{route}" fill="none" stroke="#e60" stroke-linejoin="round" opacity=".7"/>',
            f'<path d="{"".join(fog.pop(None, []))}" fill="#123" opacity=".6"/>',
            *(
                f'<path d="{"".join(cells)}" fill="#123" opacity="0">'
                f'<animate attributeName="opacity" values=".6;0" keyTimes="0;{step / count:.4f}" {loop}/></path>'
                for step, cells in sorted(fog.items())
                if step
            ),
            '<g transform="translate({} {})">'.format(*poses[-1]),
            _moving("translate", (f"{x} {y}" for x, y, _ in poses), loop),
            f'<path d="M.4 0l-.75 .35v-.7z" fill="#e60" transform="rotate({poses[-1][2]})">',
            _moving("rotate", (str(angle) for _, _, angle in poses), loop),
            "</path></g></svg>",
        ]
        return "\n".join(lines) + "\n"


def _thing(cell, thing):
    shape = SHAPES[thing.type].format(COLOURS[thing.color]) + LOCK * getattr(thing, "is_locked", False)
    return f'<g transform="translate({cell[0]} {cell[1]})">{shape}</g>'


def _moving(how, values, loop):
    return f'<animateTransform attributeName="transform" type="{how}" values="{";".join(values)}" {loop}/>'
