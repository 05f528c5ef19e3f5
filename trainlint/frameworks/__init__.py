"""What each library's API creates, does, keeps and calls back, as data.

`models/` has a file for each library, `schema` gives their form, `roles` their vocabulary, and a
`catalogue.Catalogue` answers questions from them.
"""
