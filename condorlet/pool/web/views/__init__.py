"""What each page shows. A view gives the values for one template.

Views read with the viewer's own token, so they reveal no more than a command does.
"""
