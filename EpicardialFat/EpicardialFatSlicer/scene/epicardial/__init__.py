"""The scene logic of the epicardial fat analysis: its workspace, editing tools, overlays and charts."""
