title: Journal
