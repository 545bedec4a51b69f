description: Measure an image, then select from its catalog.
tasks:
  measure: tasks.Measure
  select: tasks.Select
